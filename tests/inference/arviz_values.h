/* From ArviZ 0.23.4, by make_arviz_values.py. */
/* Draws, the scale of the logistic log ratios, and their Pareto k. */
static const double arviz_tails[][3] = {
    {25.0, 0.5, 0.5004684010406019},    {100.0, 0.1, 0.192394488826064},
    {1000.0, 0.3, 0.31904627377979267}, {4000.0, 0.8, 0.7667963340959926},
    {4000.0, 2.5, 2.3754058160610985},  {4000.0, 300.0, 93.85710199440027},
};
/* LOO of y ~ Normal(mean, sd), at 1,000 draws of those two. */
static const double arviz_y[] = {0.1, -0.7, 1.2, 0.4, -2.5, 6.0};
static const double arviz_elpd[] = {-1.149566061566622,  -1.5808861484669032, -2.2738015507011857,
                                    -1.2583975009441168, -7.879028949604039,  -52.935415901923506};
static const double arviz_k[] = {0.6972744840110247, 0.7216602674912626, 0.8215885341872636,
                                 0.6883832714743328, 1.3740166196611345, 5.928779877372738};
static const struct {
    double elpd_loo, se, p_loo;
} arviz_total = {-67.07709611320638, 46.09687976759672, 47.57253896308174};
