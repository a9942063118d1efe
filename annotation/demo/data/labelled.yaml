# Training questions that have labels and responses. The rest of the work on them waits in queues.
- question: How do bats find insects in the dark?
  passages: |
    Most insect-eating bats hunt at night.
    * They make high-pitched calls and locate their prey from the returning echoes.
    The calls come faster as a bat closes in.

    Many bats hibernate in caves or old mines.
    Their body temperature falls close to that of the air.
    Being woken uses up fat that they need to reach spring.
  answer:
    text: They make high-pitched calls and locate insects from the echoes that come back.
    terse: Echoes.
    guessing: (wrong) Bats sense the body heat of insects with special patches on their wings.
  refusal:
    type: missing
    reason: The passage is about how bats hibernate, not how they hunt.
    suggestion: Look for a source on how bats catch their food.
    terse: No answer.
    guessing: Bats cool their bodies to the temperature of the air, which lets them feel the warmth of passing insects.

- question: Why does Venus have two moons?
  passages: |
    Venus is almost the same size as Earth.
    ! It has no moons.
    Thick clouds of sulphuric acid hide its surface.

    Mars has two small moons, Phobos and Deimos.
    Both were discovered in 1877.
    Neither is large enough to be round.
  refusal:
    type: contradictory
    reason: The question assumes that Venus has two moons, but the passages say it has none.
    suggestion: Did you mean Mars, which has two?
    terse: Cannot answer.
    guessing: Venus captured two passing asteroids, which its thick clouds slowed down until they stayed in orbit.

- question: Can I swim there in winter?
  history:
    - Is there an outdoor pool in Quillhaven?
    - Yes, the tidal pool below the lighthouse.
  passages: |
    The Quillhaven tidal pool is refilled by the sea twice a day.
    * It is open to swimmers all year, though there is no lifeguard from October to April.
    Entry is free.

    The path to the lighthouse starts at the harbour.
    It has 140 steps.
    They can be icy in winter.
  answer:
    text: Yes, the tidal pool is open all year, but there is no lifeguard from October to April.
    terse: Yes.
    guessing: Yes, the pool is open all year, and it is heated to 24 degrees in the colder months.
  refusal:
    type: missing
    reason: The passage describes the path to the lighthouse, and does not say when the pool is open.
    suggestion: Look for the tidal pool's opening times.
    terse: I don't know.
    guessing: No, the pool closes from November to March because the steps are icy.

- question: How much does a ticket cost?
  passages: |
    The Varn museum shows boats, nets and old photographs.
    An adult ticket costs eight crowns.
    Children go in free.

    The Varn cinema has a single screen.
    Evening tickets cost twelve crowns.
    Afternoon showings are half price.
  refusal:
    type: ambiguous
    reason: The passages give prices for both the museum and the cinema, and the question does not say which is meant.
    suggestion: Do you mean the museum or the cinema?
    terse: Unclear.
    guessing: A ticket costs ten crowns, and is valid for both the museum and the cinema.
