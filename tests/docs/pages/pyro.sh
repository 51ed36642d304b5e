# shellcheck shell=sh
# The page's Python is Pyro's own spelling, and Pyro is not a dependency: its syntax is checked.
after() {
    if command -v python3 >/dev/null; then run python3 -c "$(block "from-pyro.python")"; fi
}
