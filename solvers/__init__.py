"""The mini-apps and their distributed FFT. They use only mpiperf's public API."""
