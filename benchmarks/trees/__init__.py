"""Boosted trees against pooled LightGBM and Flower's XGBoost bagging."""
