// The far end of a channel: a bash that evaluates the requests on its input and exits when that closes.
// It is PID 1 wherever there is a PID namespace, so nothing inside can kill it and everything dies with it.
// It keeps to bash 3.2, which `local` gets on a Mac.

import { IMITATE_NEW_SHELL } from "./subshell.ts";

/** Node's pipes are sockets, and a bash whose input is a socket takes itself for a remote login and runs ~/.bashrc. */
export const BASH = ["bash", "--norc", "-c"];

/** The script itself arrives as the first request, so `ps` shows the same short line in every sandbox. */
export const SERVER_ARGV = [...BASH, 'IFS= read -r -d "" _s; eval "$_s"; eval "$_serve"'];

export interface ServerOptions {
  /** A folder for the server's own files, outside everything that a checkpoint holds. */
  control: string;
  /** Given in a PID namespace: how many processes it may hold. */
  processLimit?: number;
  /** Shell lines that run once, at the start. */
  setup?: string;
  /** Shell lines that run before each job, in its process. */
  beforeJob?: string;
  /** Shell lines that run when the channel closes. `$_groups` lists the process groups of jobs. */
  onClose?: string;
}

const ESCAPES = Array.from({ length: 256 }, (_, byte) => `\\x${byte.toString(16).padStart(2, "0")}`);

/** One shell word, in ASCII whatever it holds, since bash reads other bytes differently in each locale. */
export function quote(text: string | Buffer): string {
  const isAscii = typeof text === "string" && Buffer.byteLength(text) === text.length;
  const bytes = isAscii ? text : Buffer.from(text).toString("latin1");
  return `$'${bytes.replace(/[^ -~]|['\\]/g, (byte) => ESCAPES[byte.charCodeAt(0)] ?? "")}'`;
}

/** A request, in ASCII. Its length comes first, since bash looks for the end of a line with one system call a byte. */
export const framed = (token: string, request: string) => `\0${token}${request.length}\0${request}`;

// An error in a job names the function and the line that the job was started from. So that it reads as a new bash's
// would, the way from `SERVER_ARGV` to a job leads through no function, and stays on the first line of each of these.
// Without `<&0`, bash 3.2 would give the job no input.
const RUN_JOB = '{ _enter_job; eval "$_script"; } <&0 & _await_job';
const START_RUNNER = `_open_jobs; { _enter_runner; while _next_job; do ${RUN_JOB}; _end $_id $_status; done; exit $_status; } </dev/null & _keep_runner`;
const SERVE = `while IFS= read -r -d '' _s; do _read_request && eval "$_s"; done; _close`;

/** The request that starts a job. */
export const runRequest = (id: number, script: string) =>
  `_begin; [ "$_has_runner" ] || eval "$_start_runner"; _submit ${id} ${quote(script)}`;

/**
 * Jobs write to a pipe (3) that a relay copies to the host (from 4). Messages travel in the same pipe, as lines
 * that start with `token`, so they keep their place in the output. The server must stay free to stop a job, so a runner
 * starts each one and waits for it. The runner is kept between jobs, since a fork of bash costs as much as a command.
 */
export function serverScript(token: string, options: ServerOptions): string {
  const { control, processLimit, setup = "", beforeJob = "", onClose = "" } = options;
  const isolated = processLimit !== undefined;
  // A back end may start a plain bash, which reads the first line as a command and leaves the rest to what that starts.
  return `[ "$BASH_EXECUTION_STRING" ] || exec -a bash "$BASH" ${SERVER_ARGV.slice(1).map(quote).join(" ")}
_dir=${quote(control)} _signals='HUP INT QUIT TERM USR1 USR2 ALRM PIPE TSTP'
umask 022
# Node passes on the higher descriptors that it was started with.
for _fd in /dev/fd/??*; do [ -e "$_fd" ] && eval "exec \${_fd##*/}>&-"; done
# Quicker for the server, and not exported.
: "\${LC_ALL=C}"
set -m
((BASH_VERSINFO > 4)) && _count=-N || _count=-n
trap : ${isolated ? "$_signals" : "PIPE"}
_say() { printf '%s\\n' "${token}$*" >&3; }
_relay() {
  kill -CONT "$_relayed" && return
  _stop_runner
  (trap '' $_signals; exec cat <&4 3>&- 4<&-) &
  _relayed=$!
}
_mkfifo() {
  [ -d "$_dir" ] || mkdir -p "$_dir"
  _fifo=$_dir/$((++_fifos))
  mkfifo -m "$1" "$_fifo" || exit
}
_pipe() {
  # Open to all, or a job under another user could not write to /dev/stderr.
  _mkfifo 666
  exec 5<>"$_fifo" 4<"$_fifo" 3>"$_fifo" 5>&-
  _relayed=
  _relay 2>/dev/null
}
# What a job left running keeps the old pipe, and what it prints from now on is dropped.
_replace_pipe() {
  kill -KILL "$_relayed"; wait "$_relayed"
  _stop_runner
  (trap '' $_signals; exec cat <&4 >/dev/null 3>&- 4<&-) &
  _pipe
}
_list_processes() {
  _all=(${isolated ? "/proc/[0-9]*" : ""})
  _others=
  for _p in "\${_all[@]#/proc/}"; do
    case $_p in 1 | "$_relayed" | "$_runner" | "$BASHPID") ;; *) _others="$_others,$_p" ;; esac
  done
}
_end() {
  _list_processes
  _kills=
  [ -n "$_oom" ] && read -r -d '' _kills <"$_oom"
  _kills=\${_kills##*oom_kill }
  _state=
  [ -x "$BASH" ] || _state=s
  ${isolated ? "_has_kernel_state && _state=k$_state" : ""}
  [[ /dev/shm -nt $_dir/born || /etc/hosts -nt $_dir/born || /etc/resolv.conf -nt $_dir/born ]] && _state=m$_state
  _space=
  [ -z "$_stat" ] || _space=$("$_stat" -f -c %S,%a,%b,%d,%c /)
  _say end "$1" "$2" "0\${_kills%%[!0-9]*}" "$_others" "$_state" "$_space"
}
_has_kernel_state() {
  [[ /dev -nt $_dir/born || /dev/mqueue -nt $_dir/born ]] && return
  for _table in shm sem msg; do { read -r && read -r; } <"/proc/sysvipc/$_table" && return; done
  [ -n "$_own_network" ] && ! _no_tcp_waiting || return
  # A server's port stays taken for a minute. A client's, from 0x8000 up, is in nobody's way.
  for _table in tcp tcp6; do
    while read -r _ _local _ _tcp _; do [[ $_tcp = 06 && $_local = *:[0-7]??? ]] && return; done <"/proc/net/$_table"
  done
  return 1
}
_no_tcp_waiting() { { read -r && read -r _tcp; } </proc/net/sockstat && [[ $_tcp = *" tw 0 "* ]]; }
# The runner must start again to learn of it.
_report_space() { _stat=$(type -P stat); _stop_runner; }
_prepare() { set -m; trap '' $_signals; }
_enter_job() {
  trap - $_signals
  ${isolated ? "echo 500 >/proc/self/oom_score_adj" : ""}
  ${beforeJob}
  exec >&3 2>&3 3>&- 4<&- 6>&- 7<&-
}
_await_job() { ${isolated ? "" : "_say pid $_id $!;"} wait $!; _status=$?; }
# A fork bomb would leave the server no process to work with.
_kill_fork_bomb() { ${isolated ? `_list_processes; ((\${#_all[@]} > ${Math.floor(processLimit * 0.9)})) && { kill -KILL -1; wait; }` : ":"}; }
# The runner reads its jobs from 7, which the server writes as 6. It is the only reader, so its death ends a long write.
_open_jobs() { _mkfifo 600; exec 5<>"$_fifo" 7<"$_fifo" 6>"$_fifo" 5>&-; }
_enter_runner() { exec 6>&-; _prepare; }
_next_job() { read -u 7 _id _length && IFS= read -r -d '' -u 7 $_count "$_length" _script; }
_keep_runner() { _runner=$! _has_runner=1; exec 7<&-; }
_start_runner=${quote(START_RUNNER)}
# It knows only the relay that it started with. It leaves when its job ends, with that job's status.
_stop_runner() { exec 6>&-; _has_runner=; }
_begin() {
  _relay
  kill -CONT "$_runner" || _stop_runner
  [ -n "$_has_runner" ] || { wait "$_runner"; _runner=; }
}
_submit() { printf '%s %s\\n%s' "$1" "\${#2}" "$2" >&6; }
_drop_input() { ! IFS= read -r -d '' -n 1 _ || cat >/dev/null; }
_run_with_input() {
  _begin
  head -c "$3" | { _prepare; _id=$1 _script=$2; ${RUN_JOB}; _drop_input; _end "$1" $_status; } || _end "$1" $?
}
# A command can kill the relay, or the runner that would have reported its end.
_check_runner() {
  _relay
  [ -z "$_runner" ] || kill -CONT "$_runner" || { wait "$_runner"; _end "$1" $?; _runner=; }
}
_descendants() {
  local list children child
  _targets="$_targets -$1 $1"
  for list in /proc/$1/task/*/children; do
    children=
    read -r children <"$list"
    for child in $children; do _descendants "$child"; done
  done
}
# Few jobs have to be stopped, so in a PID namespace a job's process is looked up only then. It is the runner's child.
_find_job() {
  [ -z "$_job" ] || return
  for _p in /proc/[0-9]*; do
    _fields=
    read -r -d '' _fields <"$_p/stat"
    [[ \${_fields##*) } = ?" $_runner "* ]] && _job=\${_p#/proc/}
  done
}
_signal_job() { _find_job; [ -z "$_job" ] || { _descendants "$_job"; kill "$1" -- $_targets; }; }
_terminate() { _targets= _job=$1; _signal_job -TERM; }
_kill() { _signal_job -KILL; _targets=; }
${isolated ? IMITATE_NEW_SHELL : "_imitate_new_shell() { false; }"}
${setup}
for _oom in "$_dir/oom" /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control ''; do
  [ -r "$_oom" ] && break
done
${isolated ? "" : "_oom="}
_pipe
: >"$_dir/born"
exec 2>/dev/null
# On the host's network there are others' sockets, and every sandbox sees the same.
_no_tcp_waiting && [[ $_tcp = *"inuse 0 "* ]] && _own_network=1
_end 0 0
# Input that a job failed to consume must not run.
_read_request() { [[ $_s = ${token}* ]] && IFS= read -r -d '' $_count "\${_s#${token}}" _s; }
_close() {
  ${onClose}
  exit 0
}
_serve=${quote(SERVE)}
`;
}
