# shellcheck shell=bash
# Folders, ports and processes, shared by every server of the stack.

# Not under $HOME: PostgreSQL refuses to run as root, and no other user can read root's home.
HOME_DIR=/var/tmp/postrider-$UID
CHECKOUT_SUM=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd | cksum | cut -d' ' -f1)
STACK_DIR=${POSTRIDER_STACK_DIR:-$HOME_DIR/stack-$CHECKOUT_SUM}
[[ $STACK_DIR == /* ]] || STACK_DIR=$PWD/$STACK_DIR
STACK_MARK=$STACK_DIR/.postrider-stack
START_SECONDS=240

say() { printf 'stack: %s\n' "$*" >&2; }

fail() {
  say "$*"
  exit 1
}

create_home_dir() {
  (umask 022 && mkdir -p "$HOME_DIR")
  [[ -O $HOME_DIR && ! -L $HOME_DIR ]] || fail "$HOME_DIR belongs to another user; remove it"
  (umask 022 && mkdir -p "$HOME_DIR/ports" "$HOME_DIR/tools")
}

create_stack_dir() {
  create_home_dir
  [[ -e $STACK_MARK ]] && return
  # `down` deletes the folder, so it must hold nothing but the stack.
  [[ -z $(ls -A "$STACK_DIR" 2>/dev/null) ]] || fail "$STACK_DIR is not empty; choose another POSTRIDER_STACK_DIR"
  mkdir -p "$STACK_DIR"
  chmod 711 "$STACK_DIR"
  touch "$STACK_MARK"
  od -An -N16 -tx1 /dev/urandom | tr -d ' \n' | write_private "$STACK_DIR/password"
  if [[ ${POSTRIDER_STACK_TLS:-0} == 1 ]]; then create_certificates; fi
}

write_private() { (umask 077 && cat >"$1"); }

password() { cat "$STACK_DIR/password"; }

uses_tls() { [[ -d $STACK_DIR/certificates ]]; }

export_line() { printf "export %s='%s'\n" "$1" "${2//\'/\'\\\'\'}"; }

is_listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

has_port() { [[ -e $STACK_DIR/$1.port ]]; }

# Prints the port with this name, choosing one the first time. The range lies below the
# ephemeral ports, so that no client takes it while its server is stopped.
port() {
  local file=$STACK_DIR/$1.port candidate
  if [[ ! -e $file ]]; then
    for _ in $(seq 500); do
      candidate=$((20000 + RANDOM % 12000))
      if ! is_listening "$candidate" && mkdir "$HOME_DIR/ports/$candidate" 2>/dev/null; then
        echo "$candidate" >"$file"
        break
      fi
    done
  fi
  cat "$file" || fail "found no free port; stop other stacks or empty $HOME_DIR/ports"
}

release_ports() {
  local file
  for file in "$STACK_DIR"/*.port; do
    if [[ -e $file ]]; then rmdir "$HOME_DIR/ports/$(cat "$file")" 2>/dev/null || true; fi
  done
}

# Gives files to the user that `unprivileged` runs as.
give_away() { if ((UID == 0)); then chown -R nobody "$@"; fi; }

# Sets UNPRIVILEGED to the words that run a command as someone other than root.
UNPRIVILEGED=(env)
if ((UID == 0)); then
  UNPRIVILEGED=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi
unprivileged() { (cd / && "${UNPRIVILEGED[@]}" "$@"); }

# Prints when a live process started. Waits poll this, and ps would take a core from the server that they wait for.
start_time_of() {
  local stat fields started
  if [[ ! -r /proc/self/stat ]]; then
    read -r stat started < <(LC_ALL=C ps -o stat= -o lstart= -p "$1") && [[ $stat != Z* ]] && echo "$started"
    return
  fi
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "$(</proc/sys/kernel/random/boot_id) ${fields[19]}"
}

# Starts a server in its own process group, and records when: process ids are reused.
launch() {
  local name=$1
  shift
  (
    set -m
    cd /
    nohup "$@" >>"$STACK_DIR/$name.log" 2>&1 </dev/null &
    printf '%s\n%s\n' $! "$(start_time_of $!)" >"$STACK_DIR/$name.pid"
  )
}

running_pid() {
  local pid started
  [[ -e $STACK_DIR/$1.pid ]] || return 1
  { read -r pid && IFS= read -r started; } <"$STACK_DIR/$1.pid" || return 1
  [[ -n $started && $(start_time_of "$pid") == "$started" ]] && echo "$pid"
}

is_running() { running_pid "$1" >/dev/null; }

signal_and_wait() {
  local name=$1 signal=$2 pid deadline=$((SECONDS + 60))
  pid=$(running_pid "$name") || return 0
  if [[ $signal == KILL ]]; then kill -KILL -- "-$pid"; else kill "-$signal" "$pid"; fi
  while is_running "$name"; do
    if ((SECONDS >= deadline)); then
      tail -n 20 "$STACK_DIR/$name.log" >&2
      fail "$name (process $pid) did not stop; its log is $STACK_DIR/$name.log"
    fi
    sleep 0.05
  done
  rm -f "$STACK_DIR/$name.pid"
}

# Waits until a command succeeds, and shows the server's log if it never does.
await() {
  local name=$1 deadline=$((SECONDS + START_SECONDS))
  shift
  until "$@"; do
    if ! is_running "$name" || ((SECONDS >= deadline)); then
      tail -n 20 "$STACK_DIR/$name.log" >&2
      fail "$name did not start; its log is $STACK_DIR/$name.log"
    fi
    sleep 0.1
  done
}
