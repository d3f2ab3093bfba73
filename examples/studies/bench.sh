# The studies share this: `start_bench SIM SIZE` serves a simulated rig until the script ends.
# It has a home of its own, so that no example can reach a real rig's daemon.
unset BANDLOOM_ADDRESS
export BANDLOOM_HOME="$PWD/home"

start_bench() {
    bandloom serve --sim "$1" --size "$2" --time-scale 0 --no-screen &
    daemon=$!
    trap 'kill $daemon; wait $daemon' EXIT
    bandloom status --wait 120
}
