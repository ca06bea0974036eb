# shellcheck shell=bash
# How checks are made, and those that hold for every editor.
# The editor's script supplies DIALOG and the functions start, say, allow and cancel.

failed=0

# A screen announces nothing, so it is polled.
within() {
  local end=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < end)) || return 1
    sleep 0.2
  done
}

fail() {
  echo "FAIL   $1"
  screen | grep -vE '^~? *$' | tail -n 25 | sed 's/^/  | /'
  failed=1
}

# A step that the later checks depend on.
await() { within 60 "$@" || { fail "waiting for: $*" && exit 1; }; }
check() { if within 30 "${@:2}"; then echo "ok     $1"; else fail "$1"; fi; }
# What the plugin cannot do, as docs/editors.md says. Once it can, that page is out of date.
limit() { if within 4 "${@:2}"; then fail "no longer a limit: $1"; else echo "limit  $1"; fi; }
have_all_passed() { ((failed == 0)); }

sessions() { acpd ls --json 2>/dev/null | jq -er "$@"; }
latest() { sessions 'map(select(.title))[0].sessionId'; }
is() { sessions --arg id "$SESSION" --arg state "$1" "any(.sessionId == \$id and .state == \$state)" >/dev/null; }
none_is_blank() { sessions 'all(.title)' >/dev/null; }

# Steps for the scripted agent. It replies in capitals, so that a prompt's own text never passes a check.
shout() { echo "run echo $1 | tr a-z A-Z"; }
pause() { echo "run until test -e $SCRATCH/$1; do sleep 0.1; done"; }
go_on() { touch "$SCRATCH/$1"; }

check_basics() {
  start
  say "$(shout alpha)"
  check "a prompt is answered, by a daemon that the editor started" shows ALPHA
  SESSION=$(latest)

  say "ask ;; $(shout bravo)"
  check "a request is shown" shows "$DIALOG"
  allow
  check "the editor's approval reaches the agent" shows 'optionId.*allow'
  check "the approved turn ends" is idle

  say "$(shout charlie) ;; hang"
  await shows CHARLIE
  cancel
  check "a cancel ends the turn" is idle

  say "$(shout delta) ;; $(pause one) ;; $(shout foxtrot)"
  await shows DELTA
  acpd restart >/dev/null
  go_on one
  check "a turn outlives acpd restart" shows FOXTROT
  check "the restart doubles nothing" shows_once DELTA

  say "$(shout golf) ;; $(pause two) ;; $(shout hotel)"
  await shows GOLF
  kill -9 "$(acpd status --json | jq .pid)"
  go_on two
  check "a turn outlives kill -9 of the daemon" shows HOTEL
  check "the kill doubles nothing" shows_once GOLF
  await is idle
}
