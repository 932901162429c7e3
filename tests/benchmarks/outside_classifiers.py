"""Classifiers that take no part in pruning: scikit-learn's, which share no code, features or folds with it."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC


def points_above_chance(questions, seed=0):
    """By classifier. Those that learn are scored by five-fold cross-validation, grouped by video."""
    options = [text for each in questions for text in each.options]
    owner = np.array([at for at, each in enumerate(questions) for _ in each.options])
    place = np.array([at for each in questions for at in range(len(each.options))])
    is_key = place == np.array([ord(each.answer) - ord("A") for each in questions])[owner]
    starts = np.flatnonzero(place == 0)
    groups = np.array([each.video_id or each.question for each in questions])[owner]
    folds = list(GroupKFold(5, shuffle=True, random_state=seed).split(owner, groups=groups))

    def learnt(model, features):
        appeal = np.zeros(len(options))
        for train, test in folds:
            model.fit(features[train], is_key[train])
            by_margin = hasattr(model, "decision_function")
            appeal[test] = (
                model.decision_function(features[test]) if by_margin else model.predict_proba(features[test])[:, 1]
            )
        return appeal

    def points(appeal):
        best = appeal == np.maximum.reduceat(appeal, starts)[owner]
        credit = best[is_key] / np.add.reduceat(best.astype(int), starts)
        return 100 * float(np.mean(credit - 1 / np.bincount(owner)))

    unigrams = TfidfVectorizer(token_pattern=r"\w+").fit([*options, *(each.question for each in questions)])
    words = unigrams.transform(options)
    phrases = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(options)
    letters = TfidfVectorizer(analyzer="char", ngram_range=(2, 5), min_df=2).fit_transform(options)
    joined = [f"{questions[at].question} {text}" for at, text in zip(owner, options, strict=True)]
    length = np.array([len(text) for text in options], float)
    overlap = np.asarray(words.multiply(unigrams.transform([each.question for each in questions])[owner]).sum(1))[:, 0]
    central = np.concatenate(
        [np.asarray((block @ block.T).sum(1))[:, 0] for block in (words[owner == at] for at in range(len(starts)))]
    ).round(6)
    measures = np.column_stack([length, overlap, central])
    relative = measures - (np.add.reduceat(measures, starts) / np.bincount(owner)[:, None])[owner]
    logistic = LogisticRegression(solver="liblinear", random_state=0)
    appeals = {
        "logistic regression, words": learnt(logistic, words),
        "logistic regression, word 1-2-grams": learnt(logistic, phrases),
        "logistic regression, character 2-5-grams": learnt(logistic, letters),
        "logistic regression, with the question": learnt(
            logistic, TfidfVectorizer(ngram_range=(1, 2)).fit_transform(joined)
        ),
        "linear SVM, word 1-2-grams": learnt(LinearSVC(random_state=0), phrases),
        "naive Bayes, words": learnt(MultinomialNB(), CountVectorizer().fit_transform(options)),
        "boosted trees, length, overlap, centrality, position": learnt(
            HistGradientBoostingClassifier(max_iter=50, early_stopping=False, random_state=0),
            np.column_stack([measures, relative, place]),
        ),
        "longest option": length,
        "shortest option": -length,
        "most like the question": overlap,
        "most central option": central,
        "least central option": -central,
    }
    return {name: points(appeal) for name, appeal in appeals.items()}
