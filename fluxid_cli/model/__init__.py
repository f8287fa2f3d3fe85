"""The statistical model: experiments, priors and noise. It reads no settings and no files."""
