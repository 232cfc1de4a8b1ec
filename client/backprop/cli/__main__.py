from backprop.cli import main

main()
