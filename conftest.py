import os

# An example in the docs imports LiteLLM, which would otherwise fetch its table of models.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
