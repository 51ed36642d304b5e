data {
  int N;
  vector[N] earn, height, male;
}
transformed data {
  matrix[N, 4] design = [ones_row_vector(N), height', male', (height .* male)']';
  vector[N] log_earn = log(earn);
}
parameters {
  vector[4] beta;
  real<lower=0> sigma;
}
model {
  log_earn ~ normal_id_glm(design, 0, beta, sigma);
}
