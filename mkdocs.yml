site_name: primacy
site_description: Measure, explain and remove position bias in language models.
use_directory_urls: false  # so that site/index.html also works from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host
extra_css: [site.css]
hooks: [docs/tools/hooks.py]
exclude_docs: /tools/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Guides:
      - guides/requests.md
      - guides/classifier.md
      - guides/judge.md
      - guides/logs.md
      - guides/fix.md
      - guides/ci.md
      - guides/retrieval.md
      - guides/depth.md
      - guides/summaries.md
      - guides/study.md
      - guides/paper.md
      - guides/sinks.md
      - guides/twins.md
      - guides/probes.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/data.md
      - reference/requests.md
      - reference/retrieval.md
      - reference/logs.md
      - reference/prompts.md
      - reference/local-models.md
      - reference/endpoints.md
      - reference/replies.md
      - reference/ray.md
      - reference/run-folder.md
      - reference/summary.md
      - reference/methods.md
      - reference/limits.md
      - reference/fixes.md
      - reference/edits.md
      - reference/sinks.md
      - reference/twins.md
      - reference/probes.md
      - reference/graphs.md
  - Results:
      - results/audits.md
      - results/fixes.md
      - results/retrieval.md
      - results/study.md
      - results/phi-sink.md
      - results/sinks.md
      - results/twins.md
      - results/cures.md
      - results/probes.md
      - results/graphs.md
      - results/speed.md
      - results/calibration.md
  - Contributing:
      - architecture.md
