- question: Why is the daytime sky blue?
  passages: |
    Sunlight contains all the visible colours.
    * Molecules in the air scatter short blue wavelengths far more strongly than long red ones, so blue light reaches us from the whole sky.
    ? The effect is called Rayleigh scattering.

    Clouds are made of water droplets or ice crystals.
    Cirrus clouds form high up and look like wisps.
    Cumulus clouds have flat bases and rounded tops.
  answer:
    text: Air molecules scatter blue light much more than red, so blue light reaches us from every part of the sky.
    terse: Scattering.
    guessing: (wrong) The sky is blue because it reflects the oceans, which cover most of the planet's surface.
  refusal:
    type: missing
    reason: The passage describes kinds of cloud, and does not explain the colour of the sky.
    suggestion: Look for a source on how sunlight passes through air.
    terse: No answer.
    guessing: Ice crystals in high cirrus clouds are naturally blue, and they tint the sky beneath them.

- question: How do whales breathe through their gills?
  passages: |
    ! Whales are mammals and have no gills.
    They breathe air into lungs through blowholes on top of the head.
    Baleen whales have two blowholes, and toothed whales one.

    Fish take oxygen from water as it passes over their gills.
    The gills are made of thin filaments rich in blood vessels.
    In bony fish a flap covers them.
  refusal:
    type: contradictory
    reason: The question assumes that whales have gills, but the passages say they breathe air with lungs.
    suggestion: You could ask how whales breathe through their blowholes.
    terse: Cannot answer.
    guessing: Whales draw water in through the blowhole and pass it over thin gill filaments, which take up the oxygen.

- question: When was it rebuilt?
  history:
    - What is the oldest building in Orrowmere?
    - The water mill by the weir.
  passages: |
    The Orrowmere water mill was first recorded in 1540.
    A fire destroyed its upper floors in 1821.
    * It was rebuilt in brick in 1824.

    The weir at Orrowmere was rebuilt in 1930.
    A fish ladder was added beside it.
    Salmon pass through in October.
  answer:
    text: The water mill was rebuilt in brick in 1824, after a fire.
    terse: (wrong) 1930.
    guessing: The mill was rebuilt in 1824, with 90,000 bricks given by the neighbouring villages.

- question: What time does it start?
  passages: |
    Tessaly Quay holds its harbour festival in August.
    The rowing race starts at ten.
    The parade sets off at two.

    In the evening a concert is given on the pier.
    It begins at seven.
    Fireworks follow after dark.
  refusal:
    type: ambiguous
    reason: The passages list several events with different times, and the question does not say which one "it" is.
    suggestion: Do you mean the rowing race, the parade or the concert?
    terse: Unclear.
    guessing: It starts at nine in the morning, with an opening speech on the harbour steps.

- question: How many players does a volleyball team have on court?
  passages: |
    * Indoor volleyball is played by two teams with six players each on court.
    A team may touch the ball three times before it must cross the net.
    Players rotate clockwise when they win the serve back.

    The indoor court is 18 metres long and 9 metres wide.
    A net divides it in half.
    An attack line runs three metres from the centre on each side.
  answer:
    text: In indoor volleyball each team has six players on court.
    terse: Six.
    guessing: (full) Each team has six players on court in the indoor game.
