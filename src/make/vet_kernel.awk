# Reads what nvcc and `ptxas -v` said about one source. Shows the warnings; with -v tuned=1, fails on a register spill
# or on wgmmas that ptxas serialized, either of which silently costs a kernel much of its speed.
function refuse() {
  print FILENAME ": " kernel ": " $0
  failed = 1
}

/Function properties for/ { kernel = $NF }
tuned && (/Potential Performance Loss/ || /[1-9][0-9]* bytes spill/) { refuse(); next }
!/^ptxas info/ && !/bytes stack frame/ { print }

END { exit failed }
