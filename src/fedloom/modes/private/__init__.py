"""Training under `privacy.epsilon`: a way of summing, and a site's work, in either mode."""
