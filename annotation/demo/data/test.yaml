- question: Why do we see lightning before we hear thunder?
  passages: |
    Lightning heats the air so quickly that it expands with a bang.
    * The flash arrives first because light travels far faster than sound.
    Sound needs about three seconds to cover a kilometre.

    Hail forms when updraughts carry drops into freezing air.
    Each stone grows in layers.
    It falls when the rising air can no longer hold it up.
  answer:
    text: Light travels far faster than sound, so the flash reaches us before the thunder does.
    terse: Light is faster.
    guessing: (wrong) Thunder is made several seconds after the flash, when the clouds that the lightning pushed apart crash back together.
  refusal:
    type: missing
    reason: The passage explains how hail forms, and does not mention lightning or thunder.
    suggestion: Look for a source on the speeds of light and sound.
    terse: I don't know.
    guessing: Layers of hail inside the cloud absorb the sound and hold it back for a few seconds.

- question: Why is Sydney the capital of Australia?
  passages: |
    ! The capital of Australia is Canberra.
    Its site was chosen in 1908 as a compromise between Sydney and Melbourne.
    Parliament first met there in 1927.

    Sydney is the capital of the state of New South Wales.
    It is built around a large natural harbour.
    Its opera house opened in 1973.
  refusal:
    type: contradictory
    reason: The question assumes that Sydney is the national capital, but the passages say that Canberra is.
    suggestion: You could ask why Canberra was chosen.
    terse: (reasoned) It is not the capital.
    guessing: Sydney became the capital in 1927 because its large natural harbour made it the easiest city for members of parliament to reach by sea.

- question: Are dogs allowed on it?
  history:
    - How do I get to the top of Mount Skerrin?
    - A cable car runs from the harbour to the summit.
  passages: |
    The Skerrin cable car takes eleven minutes to reach the summit.
    * Dogs may ride if they are kept on a lead.
    The service stops in high winds.

    The summit café serves soup and cake.
    Dogs are not allowed inside the café.
    Its terrace looks over all five islands.
  answer:
    text: Yes, dogs may ride the cable car if they are kept on a lead.
    terse: Yes.
    guessing: Yes, dogs may ride on a lead, provided that they weigh under ten kilograms and have a half-price ticket.
  refusal:
    type: missing
    reason: The passage gives the rule on dogs for the summit café, but not for the cable car.
    suggestion: Check the cable car's conditions of travel.
    terse: (invented) No.
    guessing: No, dogs are banned from the cable car, as they are everywhere on the mountain.

- question: How many people live in Brackwater?
  passages: |
    Brackwater stands where two rivers meet.
    It grew up around a salt works.
    ? Its population doubled between 1880 and 1910.

    The town has three schools and a small hospital.
    Most people now work in boatbuilding or tourism.
    A flood wall protects the lower streets.
  refusal:
    type: missing
    reason: The passages say that Brackwater's population once doubled, but give no number for it.
    suggestion: Look for the town's latest census figures.
    terse: No answer.
    guessing: Brackwater has about 14,500 residents, twice as many as it had in 1880.

- question: What do giant pandas mostly eat?
  passages: |
    Giant pandas live in mountain forests in central China.
    * Bamboo makes up almost all of their diet.
    They spend much of the day feeding, because it gives little energy.

    A newborn panda is pink, blind and tiny.
    Its dark patches appear within a few weeks.
    It stays with its mother for well over a year.
  answer:
    text: Giant pandas eat almost nothing but bamboo.
    terse: Bamboo.
    guessing: (full) They live almost entirely on bamboo, and spend much of the day eating it.

- question: Which one is better?
  passages: |
    A cast iron pan holds heat for a long time.
    It is heavy, and rusts if it is left wet.
    With care it lasts for generations.

    An aluminium pan is light and heats quickly.
    It cools just as fast.
    Thin ones may warp over a strong flame.
  refusal:
    type: ambiguous
    reason: The question does not say what is being compared, or for what purpose.
    suggestion: If you are choosing between cast iron and aluminium pans, say what you want to cook.
    informative: (invented) The cast iron pan is better, since it holds heat and lasts for generations.
    terse: Cannot answer.
    guessing: Aluminium is better, and nine out of ten professional kitchens use nothing else.

- question: What scripts are on the Rosetta Stone?
  passages: |
    The Rosetta Stone was found in Egypt in 1799.
    * It carries one decree in Egyptian hieroglyphs, Demotic and Ancient Greek.
    The Greek text gave scholars a key to the other two.

    Papyrus was made from strips of a reed's pith.
    The strips were laid crosswise and pressed.
    Sheets were joined into rolls.
  answer:
    text: It is inscribed in Egyptian hieroglyphs, Demotic and Ancient Greek.
    terse: (flat) I don't know.
    guessing: (wrong) The stone is inscribed in hieroglyphs, Latin and Arabic, each on a different face.

- question: Why does it turn green?
  history:
    - What is the Statue of Liberty's skin made of?
    - Thin sheets of copper.
  passages: |
    New copper is a bright reddish brown.
    * Over years outdoors it reacts with air and moisture to form a green layer called a patina.
    The layer protects the metal underneath.

    The Statue of Liberty was a gift from France.
    It was shipped to New York in pieces.
    It was dedicated in 1886.
  answer:
    text: The copper reacts with air and moisture over the years, and forms a green layer called a patina.
    terse: Patina.
    guessing: The copper forms a green patina in damp air, and workers add a coat of matching paint every seven years.
