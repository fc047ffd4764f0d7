// As two_rates.stan. Parameters: learning rate, eligibility, weight of planning, stickiness, inverse temperature.
data {
  int people, trials, states;
  array[people, trials] int state, action;
  array[people, trials] real reward;
}
transformed data {
  array[people * trials] int second = to_array_1d(action);
}
parameters {
  vector[5] mu;
  vector<lower=0>[5] sigma;
  matrix[5, people] z;
}
transformed parameters {
  matrix[5, people] x = rep_matrix(mu, people) + diag_pre_multiply(sigma, z);
}
model {
  matrix[5, people] position = Phi(x);
  vector[people * trials] lead;
  for (i in 1:people) {
    array[3, 2] real value = rep_array(0.0, 3, 2);
    real rate = position[1, i], eligibility = position[2, i], beta = 20 * position[5, i];
    real planned = 0.4 * beta * position[3, i], habit = beta * (1 - position[3, i]);
    real sticky = beta * (2 * position[4, i] - 1);
    int tally = 0, last = 0;
    for (pair in 1:(trials %/% 2)) {
      int t = 2 * pair - 1, row = (i - 1) * trials + t;
      int a = action[i, t] + 1, s = state[i, t + 1] + 1, b = action[i, t + 1] + 1;
      real surprise = reward[i, t + 1] - value[s, b];
      lead[row] = habit * (value[1, 2] - value[1, 1]) + last * sticky
                  + ((tally > 0) - (tally < 0)) * planned * (max(value[3]) - max(value[2]));
      lead[row + 1] = beta * (value[s, 2] - value[s, 1]);
      value[1, a] += rate * (value[s, b] - value[1, a] + eligibility * surprise);
      value[s, b] += rate * surprise;
      tally += s == 1 + a ? 1 : -1;
      last = 2 * a - 3;
    }
  }
  mu ~ std_normal();
  sigma ~ std_normal();
  to_vector(z) ~ std_normal();
  second ~ bernoulli_logit(lead);
}
