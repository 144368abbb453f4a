"""`python run.py` validates, compiles, trains and evaluates. `python run.py --help` lists the flags for doing one."""

from data import digits
from model import FcMnist
from waferloom import main

if __name__ == "__main__":
    main(model_fn=FcMnist, train_data_fn=digits, eval_data_fn=digits)
