from vcd_torch.cli import main

main()
