from django.urls import URLPattern, URLResolver, include, path

from memoryhub.web.screens.learning import campaigns, cards, clusters, proposals

learning_patterns = [
    path("", clusters.index, name="clusters"),
    path("clusters/<uuid:cluster>/", clusters.detail, name="cluster"),
    path("clusters/<uuid:cluster>/holdout/", clusters.make_holdout, name="cluster-holdout"),
    path("clusters/<uuid:cluster>/propose/", proposals.propose, name="cluster-propose"),
    path("cards/", cards.index, name="cards"),
    path("cards/import/", cards.upload, name="import-cards"),
    path("cards/EXPERIENCE.md", cards.export, name="export-cards"),
    path("cards/from-run/<uuid:run_id>/", cards.write, name="run-card"),
    path("cards/from-case/<uuid:case_id>/", cards.write, name="result-card"),
    path("cards/<uuid:card>/", cards.detail, name="card"),
    path("cards/<uuid:card>/edit/", cards.edit, name="edit-card"),
    path("cards/<uuid:card>/archive/", cards.archive, name="archive-card"),
    path("proposals/", proposals.index, name="proposals"),
    path("campaigns/", campaigns.index, name="campaigns"),
    path("campaigns/new/", campaigns.new, name="new-campaign"),
    path("campaigns/<uuid:campaign>/", campaigns.detail, name="campaign"),
    path("campaigns/<uuid:campaign>/control/", campaigns.control, name="control-campaign"),
    path("campaigns/<uuid:campaign>/send/", campaigns.send, name="send-campaign"),
    path("campaigns/<uuid:campaign>/attempts/<int:attempt>/", campaigns.attempt, name="attempt"),
    path("campaigns/<uuid:campaign>/batches/<uuid:batch>/", campaigns.batch, name="batch"),
]

project_patterns: list[URLPattern | URLResolver] = [
    path("learning/", include(learning_patterns)),
    path("runs/<uuid:run_id>/diagnosis/", clusters.diagnose, name="diagnose"),
    path("skills/<str:skill>/learning/", proposals.settings, name="autonomy"),
    path("skills/<str:skill>/learning/propose/", proposals.propose, name="skill-propose"),
]
