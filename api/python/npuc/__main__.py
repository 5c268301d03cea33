from _npuc_command import main

main()
