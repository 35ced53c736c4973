import { quote } from "../sandbox/channel/server.ts";

// An agent's `git add -A` would commit its arm's added files, and `git stash` or `git reset --hard` would take them
// away. So git does not see them while the agent works. Ripgrep must still find them, so their ignore file is set
// through `includeIf`, which git follows and ripgrep does not. This also works if the agent runs `git init` later.

const SETUP = `command -v git >/dev/null || exit 0
own=$HOME/.git-added-files`;

const asPattern = (path: string) => path.replace(/[\\*?[ ]/g, "\\$&");

/** `git update-index` stops at the first path that is not tracked. */
const setSkipWorktree = (option: string, paths: string[]) =>
  paths.length === 0
    ? ""
    : `git --literal-pathspecs ls-files -z -- ${paths.map(quote).join(" ")} | git update-index ${option} -z --stdin`;

/** A script for the working directory. `added` are the paths that are new there, and `replaced` the others. */
export const hideFromGit = (added: string[], replaced: string[]) => `${SETUP}
${setSkipWorktree("--skip-worktree", replaced)}
mkdir -p "$own" || exit
prefix=$(git rev-parse --show-prefix)
{
  cat "$(git config --path core.excludesFile || echo "\${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore")"
  for pattern in ${added.map((path) => quote(asPattern(path))).join(" ")}; do printf '\\n/%s%s' "$prefix" "$pattern"; done
  # In some images the working directory is the home folder, which holds this script's own files.
  [ "$HOME" -ef . ] && printf '\\n/%s%s' "$prefix" .git-added-files "$prefix" .gitconfig
} >"$own/ignore"
git config --file "$own/config" core.excludesFile "$own/ignore"
echo "includeIf.gitdir:$(git rev-parse --absolute-git-dir || echo "$(pwd -P)/.git").path" >"$own/key"
git config --global "$(cat "$own/key")" "$own/config"`;

/** Undoes `hideFromGit`. */
export const showToGit = (replaced: string[]) => `${SETUP}
${setSkipWorktree("--no-skip-worktree", replaced)}
git config --global --unset "$(cat "$own/key")" && [ ! -s "$HOME/.gitconfig" ] && rm -f "$HOME/.gitconfig"
rm -rf "$own"`;
