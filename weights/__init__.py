"""The bundled checkpoints, installed as `dehaze_cli.weights`."""
