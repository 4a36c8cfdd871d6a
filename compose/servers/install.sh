# shellcheck shell=bash
# Finds each server's programs: on PATH, from conda-forge, or unpacked from Debian's packages.
# Nothing is installed system-wide, so no system service starts.

TOOLS_DIR=$HOME_DIR/tools

program_of() {
  case $1 in
    postgres) echo initdb ;;
    rabbitmq) echo rabbitmq-server ;;
    jaeger) echo jaeger-all-in-one ;;
    pgbouncer | prometheus | chromium | nginx) echo "$1" ;;
  esac
}

# Prints the folder of the first candidate that is a program.
first_folder() {
  local candidate
  for candidate; do
    if [[ -x $candidate ]]; then
      dirname "$(readlink -f "$candidate")"
      return
    fi
  done
  return 1
}

from_path() {
  local found
  found=$(command -v "$(program_of "$1")") || return 1
  # Debian's wrapper switches to the system's RabbitMQ user and folders.
  if [[ $1 == rabbitmq && $found == /usr/sbin/* ]]; then found=/usr/lib/rabbitmq/bin/rabbitmq-server; fi
  first_folder "$found"
}

# Runs an installer once, under a lock, since stacks start side by side.
install_once() {
  local target=$1 lock=$1.lock deadline=$((SECONDS + 900)) status=0
  shift
  [[ -e $target/.installed ]] && return
  until ln -sn "$$" "$lock" 2>/dev/null; do
    kill -0 "$(readlink "$lock")" 2>/dev/null || rm -f "$lock"
    ((SECONDS < deadline)) || fail "another install still holds $lock"
    sleep 0.5
  done
  if [[ ! -e $target/.installed ]]; then
    say "installing $(basename "$target")"
    rm -rf "$target"
    if (umask 022 && "$@") >"$target.log" 2>&1; then
      touch "$target/.installed"
    else
      say "that failed; see $target.log"
      status=1
    fi
  fi
  rm -f "$lock"
  return $status
}

from_conda() {
  local target=$TOOLS_DIR/conda-$1 conda package
  case $1 in
    postgres) package=postgresql=18 ;;
    rabbitmq) package=rabbitmq-server=4.2.5 ;;
    jaeger) package=jaeger-all-in-one ;;
    *) return 1 ;;
  esac
  if [[ ! -e $target/.installed ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    install_once "$target" "$conda" create -y -p "$target" --override-channels -c conda-forge "$package" || return 1
  fi
  first_folder "$target/lib/rabbitmq/sbin/$(program_of "$1")" "$target/bin/$(program_of "$1")"
}

# Unpacks a package and those of its dependencies that the system lacks.
unpack_debian() {
  local target=$1 package=$2 archive missing
  local apt=(apt-get -o "Dir::State::Lists=$target/apt/lists" -o "Dir::Cache=$target/apt" -o Debug::NoLocking=1)
  mkdir -p "$target/apt/lists/partial" "$target/apt/archives/partial" && cd "$target/apt" || return 1
  "${apt[@]}" update || return 1
  missing=$("${apt[@]}" --simulate install --no-install-recommends "$package" | awk '/^Inst/ { print $2 }') || return 1
  # shellcheck disable=SC2086 # one package a word
  "${apt[@]}" download "$package" $missing || return 1
  for archive in ./*.deb; do dpkg -x "$archive" "$target" || return 1; done
  rm -rf "$target/apt"
  # Debian's start script ignores ERL_ROOTDIR.
  if [[ -e $target/usr/lib/erlang/bin/erl ]]; then
    # shellcheck disable=SC2016 # the script expands it
    sed -i 's|ROOTDIR=/usr/lib/erlang$|ROOTDIR=$ERL_ROOTDIR|' "$target/usr/lib/erlang/bin/erl"
  fi
}

from_debian() {
  local target=$TOOLS_DIR/debian-$1 package program
  case $1 in
    postgres) package=postgresql ;;
    rabbitmq) package=rabbitmq-server ;;
    pgbouncer | prometheus | chromium | nginx) package=$1 ;;
    *) return 1 ;;
  esac
  command -v dpkg >/dev/null || return 1
  program=$(program_of "$1")
  first_folder /usr/lib/postgresql/*/bin/"$program" && return
  install_once "$target" unpack_debian "$target" "$package" || return 1
  first_folder "$target"/usr/lib/postgresql/*/bin/"$program" \
    "$target"/usr/lib/rabbitmq/lib/*/sbin/"$program" "$target"/usr/{lib/chromium,sbin,bin}/"$program"
}

# Prints the folder that holds a server's programs.
locate() {
  local source
  for source in ${POSTRIDER_STACK_SOURCE:-path conda debian}; do
    case $source in
      path | conda | debian) "from_$source" "$1" && return ;;
      *) fail "POSTRIDER_STACK_SOURCE has '$source'; use path, conda or debian" ;;
    esac
  done
  return 1
}

explain_missing() {
  fail "cannot find or install $1: put $(program_of "$(family_of "$1")") on PATH, or install micromamba"
}

# A stack keeps the programs that it started with.
use_programs() {
  local record=$STACK_DIR/$1.programs folder
  if [[ ! -s $record ]]; then
    folder=$(locate "$1") || return 1
    echo "$folder" >"$record"
  fi
  put_first "$1" "$(cat "$record")"
}

# Puts the programs of a folder, and their libraries, before the system's.
put_first() {
  local folder=$2 root libraries
  case $folder in
    */conda-"$1"/*)
      PATH=${folder%%/conda-"$1"/*}/conda-$1/bin:$PATH
      ;;
    */debian-"$1"/*)
      root=${folder%%/debian-"$1"/*}/debian-$1
      libraries=$root/usr/lib/$(uname -m)-linux-gnu
      LD_LIBRARY_PATH=$libraries:$libraries/pulseaudio${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
      export LD_LIBRARY_PATH
      if [[ -d $root/usr/lib/erlang ]]; then
        export ERL_ROOTDIR=$root/usr/lib/erlang
        PATH=$ERL_ROOTDIR/bin:$PATH
      fi
      ;;
  esac
  PATH=$folder:$PATH
}

# Runs Python with the tests' independent clients: of AMQP, encryption, a browser and the HTTP API.
python_with_clients() {
  local target=$TOOLS_DIR/python-clients-4
  create_home_dir
  install_once "$target" python3 -m pip install --no-compile --target "$target" \
    pika==1.3.2 pynacl==1.6.0 playwright==1.66.1 schemathesis==4.32.5 'psycopg[binary]==3.3.11' \
    standardwebhooks==1.4.2 axe-playwright-python==0.1.8 || fail "cannot install the tests' clients with pip"
  PYTHONPATH=$target PYTHONPYCACHEPREFIX=$target/compiled exec python3 "$@"
}

python_with_chromium() {
  local folder
  create_home_dir
  folder=$(locate chromium) || fail "cannot find or install Chromium: put chromium on PATH"
  put_first chromium "$folder"
  folder=$(locate nginx) || fail "cannot find or install nginx: put it on PATH"
  put_first nginx "$folder"
  python_with_clients "$@"
}
