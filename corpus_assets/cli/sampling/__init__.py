"""The parts of `sample`: from a launch line to the samples that it means, and on to the screen."""
