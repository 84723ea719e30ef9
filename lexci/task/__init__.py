"""What a plant should do: rewards and terminations, as pure functions of recorded signals."""
