# Runs a server until standard input closes, which it does however the owner ends.
# Arguments: the signal that stops the server, the folder to remove afterwards, the server's command.
signal=$1 folder=$2
shift 2
trap '' HUP PIPE
exec 3<&0

"$@" >&2 3<&- &
server=$!
echo "$server"

{
    read -r _ <&3
    kill -s "$signal" "$server"
    kill -s CONT "$server"
} &
stopper=$!

wait "$server"
# The server's id is free for reuse now, so nothing may signal it any more.
kill "$stopper"
: >"$folder/exited"
read -r _ <&3
rm -rf "$folder"
