"""newest_tokenizers.py IN OUT: saves a tokenizer.json in format 2.0, and prints ids for the JSON lines on stdin."""

import json
import sys

from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.save(sys.argv[2])
tokenizer.padding = None
tokenizer.truncation = None
compiled = tokenizer.compile()
for line in sys.stdin:
    print(compiled.encode(json.loads(line)).ids)
