"""The model holds plain values, such as versions, specs, rules, facts and findings. It does no input or output."""
