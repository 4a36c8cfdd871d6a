# shellcheck shell=bash
# PgBouncer in transaction mode, in front of the stack's PostgreSQL.

pgbouncer_start() (
  local home=$STACK_DIR/pgbouncer
  use_programs pgbouncer || explain_missing pgbouncer
  mkdir -p "$home"
  chmod 700 "$home"
  printf '"postrider" "%s"\n' "$(password)" >"$home/users.txt"
  cat >"$home/pgbouncer.ini" <<TEXT
[databases]
* = host=127.0.0.1 port=$(port postgres)
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(port pgbouncer)
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $home/users.txt
pool_mode = transaction
server_round_robin = 1
max_client_conn = 500
TEXT
  give_away "$home"
  launch pgbouncer "${UNPRIVILEGED[@]}" pgbouncer "$home/pgbouncer.ini"
)

pgbouncer_await() { await pgbouncer is_listening "$(port pgbouncer)"; }

pgbouncer_env() {
  has_port pgbouncer || return 0
  export_line PGBOUNCER_URL "postgres://postrider:$(password)@127.0.0.1:$(port pgbouncer)/postrider"
}
