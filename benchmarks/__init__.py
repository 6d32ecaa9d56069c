"""Each benchmark times synprobe and a stated baseline in the same run, and prints their ratio."""
