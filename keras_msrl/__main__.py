"""`python -m keras_msrl` is the `msrl` command."""

from keras_msrl.cli import main

if __name__ == "__main__":
    main()
