"""Whose savings does eligibility for a 401(k) plan raise the most?

Prints the selected effect modifiers, and saves effect_modifiers.png in the working directory.
"""

import matplotlib.pyplot as plt

import skps

data = skps.datasets.load_401k()
model = skps.RLearner(random_state=0).fit(data.X, data.y, treatment=data.treatment)

print("Effect of 401(k) eligibility on the inverse hyperbolic sine of net financial assets\n")
print(model.summary().to_string(float_format="{:.3g}".format))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
skps.plot.selective_intervals(model, ax=left)
skps.plot.modifier_curve(model, data.X, "income", ax=right)
figure.savefig("effect_modifiers.png", dpi=150)
print("\nSaved effect_modifiers.png")
