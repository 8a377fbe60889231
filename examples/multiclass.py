"""One-vs-one and one-vs-rest calibration of a random forest on the digits data."""

import polars as pl
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import polars_vennabers as va

X, y = load_digits(return_X_y=True)
X_train, X_rest, y_train, y_rest = train_test_split(X, y, train_size=300, random_state=0)
model = RandomForestClassifier(random_state=0).fit(X_train, y_train)
rest = pl.DataFrame({"scores": model.predict_proba(X_rest), "digit": y_rest})
held_out, test = rest[:1000], rest[1000:]

results = {"before": pl.col("scores").arr.to_struct([str(digit) for digit in model.classes_])}
for method in ("ovo", "ovr"):
    fit = va.fit_multiclass("scores", "digit", method=method, classes=model.classes_)
    results[method] = va.predict("scores", held_out.select(fit), classes=model.classes_)

print(f"Held-out log loss and accuracy on {test.height} digits")
for name, result in results.items():
    correct = va.most_likely(result) == pl.col("digit").cast(pl.String)
    loss, accuracy = test.select(loss=va.log_loss(result, "digit"), accuracy=correct.mean()).row(0)
    print(f"  {name + ':':7} {loss:.4f}  {accuracy:.1%}")
