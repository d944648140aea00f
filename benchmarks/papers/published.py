"""The papers' own figures, and each row's title. Tasks are in the order of `SIX_TASKS`."""

TITLES = {
    "svm": "SVM",
    "naive-bayes": "Naive Bayes",
    "random-forest": "Random forest",
    "qda": "QDA",
    "adaboost": "AdaBoost",
    "source-only": "Source only",
    "dan": "DAN",
    "coral": "Deep CORAL",
    "dann": "DANN",
    "dsan": "DSAN",
    "bnm": "BNM",
    "shot": "SHOT",
    "cp3net": "CP3Net as published",
    "cp3net-cross-entropy": "CP3Net with cross-entropy",
    "default-unadapted": "Our default, unadapted",
    "default": "Our default",
    "target-only": "Target only",
    "capsules": "COVID-CAPS",
    "pretrained-capsules": "COVID-CAPS, pre-trained",
    "pretrained-cnn": "CNN, pre-trained",
}

# Feng, Luo and Yang: Table 1, section 4.3, and Tables 2 to 4.
SITES = {
    "xray/a": ("132 / 90 / 90", 0.4948, 0.2815),
    "xray/b": ("69 / 1,330 / 617", 0.4882, 0.2482),
    "xray/c": ("576 / 1,583 / 4,273", 0.4917, 0.2301),
}
NETWORKS = {
    "resnet50": "23.51 million parameters, 5.19 G FLOPs",
    "covid-caps": "295,488 parameters",
}
ACCURACIES = {
    "svm": (41.74, 58.47, 65.38, 76.77, 83.65, 87.35),
    "naive-bayes": (33.33, 31.44, 74.36, 74.36, 65.06, 78.27),
    "random-forest": (37.25, 38.77, 80.45, 89.79, 90.71, 97.02),
    "qda": (49.36, 48.17, 42.31, 8.96, 57.05, 64.19),
    "adaboost": (31.60, 56.58, 64.42, 79.37, 76.60, 80.85),
    "source-only": (60.19, 62.03, 45.21, 90.03, 80.82, 96.47),
    "dan": (60.24, 66.07, 48.29, 88.39, 84.59, 96.01),
    "coral": (57.91, 58.93, 45.89, 90.70, 82.19, 94.92),
    "dann": (59.25, 63.26, 68.49, 85.35, 82.88, 97.10),
    "dsan": (52.05, 50.33, 58.90, 94.41, 80.82, 96.63),
    "bnm": (72.63, 66.16, 37.33, 92.21, 70.21, 96.27),
    "cp3net": (71.54, 85.81, 86.30, 87.74, 96.23, 64.75),
    "cp3net-cross-entropy": (55.94, 83.13, 86.99, 81.56, 96.92, 75.38),
    "target-only": (93.78, 95.80, 98.48, 95.80, 98.48, 93.78),
}

# Afshar et al.: accuracy, sensitivity, specificity and AUC.
COVID_CAPS = {
    "capsules": "95.7, 90, 95.8, 0.97",
    "pretrained-capsules": "98.3, 80, 98.6, 0.97 or 0.99",
    "pretrained-cnn": "96.24, 50, 96.97, none",
}
FALSE_POSITIVES = {"normal": "54%", "bacterial": "27%", "viral": "19%"}
