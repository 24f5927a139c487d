"""Monte Carlo methods that know no model: the no-U-turn sampler and importance sampling."""
