# Both ends of a question. FILE is its path without a suffix, and the JSON comes on standard input.
#   sh question.sh ask FILE              prints the decision when there is one
#   sh question.sh answer FILE MESSAGE   fails if the question has gone
file=$2
if [ "$1" = ask ]; then
  trap 'rm -f "$file.asked" "$file.bell" "$file.decision"' EXIT
  trap exit TERM
  mkfifo "$file.bell" && exec 3<>"$file.bell" && cat >"$file.new" && mv "$file.new" "$file.asked" || exit
  read -r _ <&3 && cat "$file.decision"
else
  # An answer at the terminal removes this file, so only one of the two gets it.
  mv "$file.asked" "$file.$3.answered" || exit
  cat >"$file.decision"
  echo 1<>"$file.bell" # opened to read too, so that it cannot block
fi
