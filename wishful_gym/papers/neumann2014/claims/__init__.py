"""What the paper says, as comparisons. Each docstring is the test that the report prints."""

from wishful_gym.papers.neumann2014.claims.overall import OVERALL
from wishful_gym.papers.neumann2014.claims.simulation1 import SIMULATION_1
from wishful_gym.papers.neumann2014.claims.simulation2 import SIMULATION_2
from wishful_gym.papers.neumann2014.claims.simulation3 import SIMULATION_3
from wishful_gym.papers.neumann2014.claims.simulation4 import SIMULATION_4

CLAIMS = [SIMULATION_1, SIMULATION_2, SIMULATION_3, SIMULATION_4, OVERALL]
