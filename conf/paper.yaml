# fluxid paper: every experiment that a panel below names is run with each ensemble and seed.
defaults:
  - job
  - _self_

seeds: 8
ensembles: [paper, default]  # bands and readings are plotted for each, other panels for the first
chi_values: [-200, -150, -100, -50, 0, 50, 100, 150, 200, 250, 300]  # χ for question (iv)

# The panel title of each experiment.
titles:
  chi120_jump: χ = 120, a bare jump
  chi120: χ = 120, states 0.6 and 0.3
  chi120_no_mixing_zone: χ = 120, no mixing zone
  chi50: χ = 50
  chi150: χ = 150
  chi200: χ = 200, states 0.6 and 0.3
  chi300: χ = 300
  chi200_c0_07_04: χ = 200, states 0.7 and 0.4
  chi120_c0_08_02: χ = 120, states 0.8 and 0.2
  chi120_c0_08_06_04_02: χ = 120, four states
  chi200_c0_08_06_04_02: χ = 200, four states
  chi120_c0_05: χ = 120, state 0.5
  chi200_c0_05: χ = 200, state 0.5
  dip_a: χ = −200, data set A
  dip_b: χ = −200, data set B
  dip_c: χ = −200, data set C
  box: Buckley–Leverett, a box of c = 1
  prior_short: Short Gaussian prior
  prior_matern52: Matérn 5/2 prior
  prior_matern32: Matérn 3/2 prior
  fixed_gamma: χ = 300, γ = 1, 100 members
  members_50: χ = 300, γ = 1, 50 members
  members_25: χ = 300, γ = 1, 25 members
  noise_6pct: χ = 300, 6% noise
  noise_9pct: χ = 300, 9% noise
  noise_15pct: χ = 300, 15% noise
  mcmc: χ = 300, γ = 1
  regime_stable: χ = −100
  regime_neutral: χ = 0
  regime_onset: χ = 117.8
  regime_backflow: χ = 150

# Each panel names a plot type and a file in conf/experiment/.
figures:
  fig02:
    title: "Fig 2. The prior, and the two initial states"
    rows:
      - [prior chi120_jump, state chi120_jump, state chi120]
  fig03:
    title: "Fig 3. χ = 120 from a bare jump"
    rows:
      - [prior chi120_jump, first chi120_jump, third chi120_jump, final chi120_jump]
      - [band chi120_jump, sensors chi120_jump]
  fig04:
    title: "Fig 4. χ = 120 with two intermediate states"
    rows:
      - [prior chi120, first chi120, third chi120, final chi120]
      - [band chi120, sensors chi120]
  fig05:
    title: "Fig 5. The values of c that the sensors saw"
    rows:
      - [seen chi120_jump, seen chi120]
  fig06:
    title: "Fig 6. Sensor and mixing-zone data"
    rows:
      - [sensors chi120, fronts chi120]
  fig07:
    title: "Fig 7. χ = 120 without the mixing zone"
    rows:
      - [third chi120_no_mixing_zone, final chi120_no_mixing_zone, band chi120_no_mixing_zone]
  fig08:
    title: "Fig 8. χ from 50 to 300"
    rows:
      - [final chi50, final chi150, final chi200, final chi300]
      - [band chi50, sensors chi50]
      - [band chi150, sensors chi150]
      - [band chi200, sensors chi200]
      - [band chi300, sensors chi300]
  fig09:
    title: "Fig 9. Other intermediate states"
    rows:
      - [seen chi200, band chi200]
      - [seen chi200_c0_07_04, band chi200_c0_07_04]
      - [seen chi120_c0_08_02, band chi120_c0_08_02]
  fig10:
    title: "Fig 10. Four intermediate states"
    rows:
      - [seen chi120_c0_08_06_04_02, third chi120_c0_08_06_04_02, band chi120_c0_08_06_04_02]
      - [seen chi200_c0_08_06_04_02, third chi200_c0_08_06_04_02, band chi200_c0_08_06_04_02]
  fig11:
    title: "Fig 11. One intermediate state"
    rows:
      - [seen chi120_c0_05, third chi120_c0_05, band chi120_c0_05]
      - [seen chi200_c0_05, third chi200_c0_05, band chi200_c0_05]
  fig12:
    title: "Fig 12. χ = −200: the values of c seen, and the envelopes"
    rows:
      - [seen dip_a, envelopes dip_a]
  fig13:
    title: "Fig 13. χ = −200 with data sets A, B and C"
    rows:
      - [third dip_a, final dip_a, band dip_a]
      - [third dip_b, final dip_b, band dip_b]
      - [third dip_c, final dip_c, band dip_c]
      - [sensors dip_a, sensors dip_b]
      - [sensors dip_c]
  fig14:
    title: "Fig 14. Shocks hide part of the flux"
    rows:
      - [envelopes box, profiles box, seen box, band box]
  fig15:
    title: "Fig 15. Rougher priors at χ = 300"
    rows:
      - [prior prior_short, final prior_short, band prior_short]
      - [prior prior_matern52, final prior_matern52, band prior_matern52]
      - [prior prior_matern32, final prior_matern32, band prior_matern32]
      - [sensors prior_short, sensors prior_matern52]
      - [sensors prior_matern32]
  fig16:
    title: "Fig 16. 100, 50 and 25 members"
    rows:
      - [final fixed_gamma, final members_50, final members_25]
      - [band fixed_gamma, sensors fixed_gamma]
      - [band members_50, sensors members_50]
      - [band members_25, sensors members_25]
  fig17:
    title: "Fig 17. More noise"
    rows:
      - [third noise_6pct, final noise_6pct, band noise_6pct]
      - [third noise_9pct, final noise_9pct, band noise_9pct]
      - [third noise_15pct, final noise_15pct, band noise_15pct]
  fig18:
    title: "Fig 18. Random-walk MCMC"
    rows:
      - [misfit mcmc, band mcmc, sensors mcmc]
      - [band fixed_gamma]
  fig19:
    title: "Fig 19. Fluxes and profiles for χ = −100, 0, 117.8 and 150"
    rows:
      - [envelopes regime_stable, envelopes regime_neutral, envelopes regime_onset, envelopes regime_backflow]
      - [profiles regime_stable, profiles regime_neutral, profiles regime_onset, profiles regime_backflow]
