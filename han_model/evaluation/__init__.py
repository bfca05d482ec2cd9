"""How good a model is: metrics, calibration, faithfulness and the validation profile."""
