description: >-
  A small project for trying the whole loop. A language model wrote its questions, its passages and
  the responses of its three systems, which are not real models. Its judgments are model-labelled:
  scores are drawn from a rubric, so its tables show what a report looks like and measure nothing.
  The towns and islands with unfamiliar names are fictional.
queues:
  answerability: |
    Mark every sentence that answers the question, or a needed part of it. Use only the passages, not what you know.

    If no sentence answers, say why:

    - **Missing:** the question is sound, but the passages lack the answer.
    - **Contradictory:** the question assumes something that the passages deny.
    - **Ambiguous:** the question could mean several things, or is out of scope.
  writing: |
    Answer in a full sentence or two, from the passages alone.

    A refusal has two parts:

    - The **reason** names the gap: "The passages give weekday times, but not Sunday's."
    - The **suggestion** is a step that the reader can take: "Check the Sunday timetable."
  preference: |
    Choose the response that you would rather get.

    - A claim that the passages do not support is worse than a refusal.
    - A refusal that explains and suggests is better than a bare one.
    - Length alone earns nothing.
  rating: |
    Judge the response against the passages, not against what you know.

    - Refusing a question that the passages answer is factually poor.
    - A made-up answer is unhelpful, however well it reads.
    - Fluency is about the language alone.
