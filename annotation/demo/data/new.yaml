# Training questions that nobody has labelled. They wait in the answerability queue.
- question: Why do onions make people cry?
  passages: |
    An onion is a bulb made of layered leaves.
    Cutting it breaks its cells and releases a sulphur compound into the air.
    The compound irritates the eyes, which make tears to wash it away.

    Onions keep best somewhere cool, dry and dark.
    They sprout in damp air.
    Slow cooking makes them sweet.

- question: How high do they fly?
  history:
    - Which bird makes the longest migration?
    - The Arctic tern, which travels between the Arctic and the Antarctic.
  passages: |
    Arctic terns breed in colonies on northern coasts.
    They defend their nests by diving at intruders.
    Both parents feed the chicks.

    The terns catch small fish near the surface of the sea.
    They often hover before they plunge.
    Some live for thirty years.

- question: Why does sound travel fastest in a vacuum?
  passages: |
    Sound is a vibration that passes from particle to particle.
    It cannot travel through a vacuum at all.
    In air it moves at about 340 metres a second.

    In water sound is more than four times as fast as in air.
    In steel it is faster still.
    Ships use its echoes to measure depth.

- question: On which day is glass collected in Tessaly Quay?
  passages: |
    Household waste in Tessaly Quay is collected every Monday.
    Glass is collected on the first Thursday of each month.
    Bins should be out by seven.

    The recycling yard is on the harbour road.
    It takes furniture, paint and batteries.
    It is closed on Sundays.

- question: When did it open?
  passages: |
    The Suez Canal links the Mediterranean with the Red Sea.
    It opened in 1869.
    It has no locks.

    The Panama Canal links the Atlantic with the Pacific.
    It opened in 1914.
    Locks lift ships about 26 metres to a lake.

- question: What do a camel's humps store?
  passages: |
    A dromedary has one hump, and a Bactrian camel has two.
    The humps store fat, not water.
    They shrink and droop when food is scarce.

    Camels can close their nostrils against blowing sand.
    Their broad feet keep them from sinking.
    A thirsty camel can drink about a hundred litres at once.

    Llamas and alpacas are relatives of camels.
    They live in South America.
    Neither has a hump.
