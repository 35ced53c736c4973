import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LABELS } from "../../analysis/labels/labeller.ts";
import { analyzeTrajectory } from "../../analysis/trajectories/analyze.ts";
import { call, diff, heredoc, trajectory } from "./support.ts";

const labels = (kind, turns, rest?) => analyzeTrajectory(trajectory(turns, rest), { kind }).units.flat();
const EDITOR = "text = open('lib/a.py').read()\nopen('lib/a.py', 'w').write(text.replace('x', 'y'))";

describe("a repair turn", () => {
  test.each([
    ["grep -rn 'pytest > out' lib | head", "Localize"],
    ["sed -n '1,20p' lib/a.py", "Localize"],
    ["git -C /testbed log -3", "Localize"],
    ["python -c \"print(open('lib/a.py').read())\"", "Localize"],
    [heredoc("repro.py", "import lib\nprint('sed -i s/a/b/ lib/a.py')"), "Reproduce"],
    ["cd /testbed && timeout 20 python repro.py > /tmp/out.log 2>&1", "Reproduce"],
    ["python - <<'EOF'\nimport lib\nopen('sample.txt', 'w').write('x')\nEOF", "Reproduce"],
    ["sed -i 's/a/b/' lib/a.py && pytest", "Fix"],
    ["cd lib && echo 'x = 1' | tee -a a.py", "Fix"],
    [`python3 - <<'EOF'\n${EDITOR}\nEOF`, "Fix"],
    [`git apply <<'EOF'\n${diff("lib/a.py", 3)}EOF`, "Fix"],
    ["git checkout -- lib/a.py", "Fix"],
    ['file=lib/a.py\ntext=$(<"$file") && printf %s "${text/a/b}" > "$file"', "Fix"],
    ['out="/tmp/note.py"; sed -i s/a/b/ ${out}', "Reproduce"],
    ["python bin/test sympy/core", "Verify"],
    ["node test.mjs", "Verify"],
    ["FOO=1 python -m pytest -x tests 2>&1 | tail", "Verify"],
    ["./tests/runtests.py admin_views", "Verify"],
    ["npm run test:unit", "Verify"],
    ["node --test", "Verify"],
    ["bash -c 'uv run pytest'", "Verify"],
    ["pip install pytest | tail -3", "Other"],
    ["cp lib/a.py lib/a.py.bak", "Other"],
    ["git diff > patch.txt && cat patch.txt", "Other"],
    ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git add -A && git diff --cached", "Other"],
  ])("%s is %s", (command, label) => expect(labels("repair", [command])).toEqual([label]));

  test("typed tools get the labels of the commands that they stand for", () => {
    const turns = [
      call("grep_text", { query: "x" }),
      call("write_file", { path: "repro.js", content: "require('./lib')" }),
      [call("read_file", { path: "lib/a.js" }), call("edit_file", { path: "lib/a.js", old_text: "a", new_text: "b" })],
      call("update_plan", { plan: [] }),
      [],
    ];
    expect(labels("repair", turns)).toEqual(["Localize", "Reproduce", "Fix", "Other", "Other"]);
  });

  test("a script is known by what was written into it", () => {
    const turns = [
      heredoc("test_it.py", EDITOR),
      "python test_it.py",
      heredoc("test_it.py", "import lib"),
      "python test_it.py",
    ];
    expect(labels("repair", turns)).toEqual(["Fix", "Fix", "Reproduce", "Reproduce"]);
  });

  test("a file at the root is the repository's once it has been read, or if the reference changes it", () => {
    const write = heredoc("main.py", "import lib");
    expect(labels("repair", [write, "sed -i s/a/b/ main.py", "rm main.py"])).toEqual([
      "Reproduce",
      "Reproduce",
      "Other",
    ]);
    expect(labels("repair", ["cat /testbed/main.py", write])).toEqual(["Localize", "Fix"]);
    expect(labels("repair", [write], { referencePatch: diff("main.py", 1) })).toEqual(["Fix"]);
  });

  test("running the repaired program is no edit, whatever it writes", () => {
    const turns = [heredoc("bin/backup.sh", "cp data/a.txt store/a.txt"), "bash bin/backup.sh"];
    expect(labels("repair", turns)).toEqual(["Fix", "Reproduce"]);
  });

  test("a snippet that is later spliced into the repository was part of the fix", () => {
    expect(labels("repair", [heredoc("part.py", "x = 1"), "sed -i '9r part.py' lib/a.py"])).toEqual(["Fix", "Fix"]);
  });
});

test("terminal calls are labelled one by one", () => {
  const turns = [
    ["cd /app", "cat out.txt", "gcc --version"],
    "apt-get install -y gcc",
    "echo 1 > out.txt",
    "cat /app/out.txt",
    "make test",
  ];
  expect(labels("terminal", turns)).toEqual([
    "Other",
    "Understand",
    "Understand",
    "Write",
    "Write",
    "Verify",
    "Verify",
  ]);
});

describe("a terminal call", () => {
  const EXPLORING = [
    "7z x -pguess /app/locked.7z",
    "tesseract /app/scan.png stdout",
    "python3 -c \"import torch; print(torch.load('/app/data.pt'))\"",
    "sqlite3 /app/main.db .schema",
    "curl -s https://example.org/README.md | head",
    "dd if=disk.img bs=1 skip=40 | od -c",
    "/usr/bin/mailman inject --help",
    "tar -tzf given.tar.gz",
    "git diff main..topic",
    "pdftotext answer.pdf -",
    "echo a,b | sed s/,/-/",
  ];
  const CHECKING = [
    "pytest",
    "python eval.py",
    "./given-checker",
    "python3 -c 'from answer import solve; print(solve())'",
    "python3 -c \"print(open('/app/answer.py').read())\"",
    "sqlite3 main.db < answer.py",
    "curl -s -o /dev/null localhost:8080",
    "python3 < answer.py",
    "cat <<'EOF' | python3\nfrom answer import solve\nEOF",
    "ls -l answer.pyc",
    "ss -ltn",
    "service nginx status",
    "nginx -t",
    "git status",
    "git diff answer.py",
  ];
  const WORK = heredoc("/app/answer.py", "def solve(): pass");

  test.each(EXPLORING)("%s explores, whatever was written before", (command) => {
    expect(labels("terminal", [command, WORK, command])).toEqual(["Understand", "Write", "Understand"]);
  });

  test.each(CHECKING)("%s verifies only after a Write", (command) => {
    expect(labels("terminal", [command, WORK, command])).toEqual(["Understand", "Write", "Verify"]);
  });

  test.each([
    ["curl -s https://example.org/a.csv > a.csv", "head a.csv", "Understand"],
    ["strings disk.img > /tmp/dump.txt", "grep key /tmp/dump.txt", "Understand"],
    ["python3 -c \"picture.save('large.png')\"", "tesseract large.png stdout", "Understand"],
    ["apt-get install -y gdb", "./mystery", "Understand"],
    ["make", "./built", "Verify"],
    ["postfix start", "pgrep master", "Verify"],
    ["mkdir ssl && openssl genrsa -out ssl/site.key", "ls -l /app/ssl/", "Verify"],
    ["mkdir frames", "ls frames/", "Understand"],
    [heredoc("/app/count.py", "print(open('data.txt').read())"), "python /app/count.py", "Verify"],
    [heredoc("/tmp/peek.py", "print(open('data.txt').read())"), "python /tmp/peek.py", "Understand"],
    [`${WORK}\npython answer.py > /tmp/run.txt`, "tail /tmp/run.txt", "Verify"],
    ["python3 -c \"table.to_csv('/app/out.csv')\"", "head /app/out.csv", "Verify"],
    ["openssl req -new -out site.crt", "openssl x509 -in site.crt -text", "Verify"],
    ["cd /srv/site && echo hi > index.html", "cat index.html", "Verify"],
    [WORK, "rm -rf /tmp/out && mkdir /tmp/out && python answer.py /tmp/out", "Verify"],
    [WORK, "mkdir out && ls", "Write"],
    [WORK, "R -e 'install.packages(\"x\")'", "Write"],
    [WORK, "postfix start", "Write"],
  ])("after %s, %s is %s", (first, second, label) => {
    expect(labels("terminal", [first, second])).toEqual(["Write", label]);
  });
});

test("a script that runs itself is followed once", () => {
  const turns = [heredoc("loop.sh", `${"bash loop.sh\n".repeat(200)}pytest`), "bash loop.sh"];
  expect(labels("repair", turns)).toEqual(["Reproduce", "Verify"]);
});

test("any text gets a label", () => {
  const words = "sed -i cat > >> | && ; $( ) ' \" <<EOF \n python -c -m git apply cp cd a.py / .. tee bash npx".split(
    " ",
  );
  const command = fc.array(fc.oneof(fc.constantFrom(...words), fc.string())).map((parts) => parts.join(" "));
  const property = fc.property(fc.constantFrom("repair", "terminal"), command, (kind, text) => {
    const given = labels(kind, [text, { calls: [{ id: "x", name: "bash", arguments: text }] }]);
    expect(given.filter((label) => LABELS[kind].includes(label))).toHaveLength(2);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
