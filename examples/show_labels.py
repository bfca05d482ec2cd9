"""Print the first rows of an output folder with their reasons: python show_labels.py out"""

import sys

import pyarrow.parquet as pq

for row in pq.read_table(f"{sys.argv[1]}/labels").sort_by("id").slice(0, 4).to_pylist():
    print(f"\n{row['id']}: {row['label']} ({row['confidence']:.0%})")
    for sentence in row["top_sentences"]:
        print(f"  {sentence['contribution']:+5.1f}  {' '.join(sentence['text'].split())}")
    decisive = sorted(row["top_words"], key=lambda word: -(word.get("contribution") or 0))
    print("  words:", ", ".join(word["text"] for word in decisive[:4]))
