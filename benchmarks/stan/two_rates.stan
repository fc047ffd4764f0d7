// Non-centred, with one vectorised likelihood statement. Parameters: good rate, bad rate, inverse temperature.
data {
  int people, trials, states;
  array[people, trials] int state, action;
  array[people, trials] real reward;
}
transformed data {
  array[people * trials] int second = to_array_1d(action);
}
parameters {
  vector[3] mu;
  vector<lower=0>[3] sigma;
  matrix[3, people] z;
}
transformed parameters {
  matrix[3, people] x = rep_matrix(mu, people) + diag_pre_multiply(sigma, z);
}
model {
  matrix[3, people] position = Phi(x);
  vector[people * trials] lead;
  for (i in 1:people) {
    array[states, 2] real value = rep_array(0.5, states, 2);
    real beta = 20 * position[3, i];
    for (t in 1:trials) {
      int s = state[i, t] + 1, a = action[i, t] + 1;
      real surprise = reward[i, t] - value[s, a];
      lead[(i - 1) * trials + t] = beta * (value[s, 2] - value[s, 1]);
      value[s, a] += position[surprise < 0 ? 2 : 1, i] * surprise;
    }
  }
  mu ~ std_normal();
  sigma ~ std_normal();
  to_vector(z) ~ std_normal();
  second ~ bernoulli_logit(lead);
}
