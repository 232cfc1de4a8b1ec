from backpropd.cli import main

main()
