"""Our models behind the interfaces of scikit-learn and Surprise."""
