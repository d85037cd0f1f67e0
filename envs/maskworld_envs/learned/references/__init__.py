"""The `references` method: a model picks a reply template and edits of a tracked state.

This method is frozen. Stored models were trained on exactly this view (view.py), answer language
(answers.py) and set of edits (edits.py), and stored episodes replay through them. Any change of
behaviour here breaks both, so put new ideas in another method.
"""
