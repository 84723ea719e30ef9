#include "episode.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "random_name.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors and blobs are little-endian");

namespace {

constexpr uint32_t kObservations = Target::kObservations, kActions = Target::kActions;
constexpr uint32_t kWidestLayer = 16384;  // that a master's config permits

template <typename Values>
pb::Tensor MakeTensor(const Values& values, std::initializer_list<uint32_t> shape,
                      pb::DataType dtype = pb::DATA_TYPE_FLOAT32) {
  pb::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  tensor.mutable_data()->assign(reinterpret_cast<const char*>(values.data()),
                                values.size() * sizeof values[0]);
  return tensor;
}

template <typename Values>
pb::Signal MakeSignal(const char* name, const Values& low, const Values& high) {
  pb::Signal signal;
  signal.set_name(name);
  signal.set_dtype(pb::DATA_TYPE_FLOAT32);
  *signal.mutable_low() = MakeTensor(low, {static_cast<uint32_t>(low.size())});
  *signal.mutable_high() = MakeTensor(high, {static_cast<uint32_t>(high.size())});
  return signal;
}

void Require(lexci_status status, const std::string& what) {
  if (status == LEXCI_OK) return;
  const std::string why = status == LEXCI_NOT_FINITE ? "a value is not finite"
                          : status == LEXCI_TRIPPED  ? "an observation is outside its limits"
                                                     : "lexci_status " + std::to_string(status);
  throw std::runtime_error(what + ": " + why);
}

// More than the worst reward so far would add up to for ever, so that tripping never pays.
double TripPenalty(const pb::Job& job, const std::vector<float>& rewards) {
  const auto [least, most] = std::minmax_element(rewards.begin(), rewards.end());
  const double worst = std::min<double>({job.worst_reward(), *least, 0});
  const double margin = std::max<double>(-worst, *most);
  return -worst / (1 - job.gamma()) + (margin > 0 ? margin : 1);
}

}  // namespace

pb::Spec TargetSpec() {
  pb::Spec spec;
  *spec.add_observations() =
      MakeSignal("observation", Target::kObservationLow, Target::kObservationHigh);
  *spec.mutable_action() = MakeSignal("action", Target::kActionLow, Target::kActionHigh);
  spec.set_period(Target::kPeriod);
  return spec;
}

Runner::Runner(Target& target, std::string minion)
    : target_(target),
      minion_(std::move(minion)),
      id_prefix_(RandomName() + "-"),
      work_(LEXCI_WORK_CELLS(kObservations, kActions, kWidestLayer) +
            LEXCI_RECURRENT_CELLS(kWidestLayer, kActions)),
      recording_(LEXCI_RECORDER_VALUES(kObservations, kActions, Target::kMaxEpisodeSteps)) {
  lexci_init(&controller_, kObservations, kActions, work_.data(), work_.size());
  lexci_limits limits{};  // the bench's own, whatever a policy says
  limits.action_low = Target::kActionLow.data();
  limits.action_high = Target::kActionHigh.data();
  limits.observation_low = Target::kTripBelow.data();
  limits.observation_high = Target::kTripAbove.data();
  Require(lexci_set_limits(&controller_, &limits), "the limits in target.cpp are refused");
}

void Runner::Load(const std::string& blob) {
  std::vector<lexci_word> words(blob.size() / sizeof(lexci_word) + 1);
  std::memcpy(words.data(), blob.data(), blob.size());
  Require(lexci_load(&controller_, words.data(), blob.size()), "the policy is refused");
  blob_.swap(words);
}

pb::Upload Runner::Run(const pb::Job& job, const std::function<void()>& on_running,
                       const std::function<bool()>& stop) {
  pb::Upload upload;
  pb::Episode& episode = *upload.mutable_episode();
  episode.set_id(id_prefix_ + std::to_string(episodes_++));
  episode.set_minion(minion_);
  episode.set_kind(job.key().kind());
  episode.set_policy_version(lexci_policy_version(&controller_));
  recorder_.steps = 0;
  try {
    Steps(job, on_running, stop, episode);
  } catch (const std::exception& error) {
    episode.set_cause(pb::CAUSE_FAULT);
    std::string detail = error.what();  // a proto's text must be UTF-8, and a driver's may not be
    std::replace_if(detail.begin(), detail.end(), [](unsigned char c) { return c > 127; }, '?');
    episode.set_detail(detail);
  }
  lexci_end(&controller_);
  episode.set_truncated(!episode.terminated());
  if (recorder_.steps > 0) CopyRecording(job, episode);

  *upload.mutable_job() = job;
  upload.set_hardware(Target::kHardware);
  upload.set_completes_job(episode.cause() != pb::CAUSE_FAULT && episode.cause() != pb::CAUSE_STOP);
  return upload;
}

void Runner::Steps(const pb::Job& job, const std::function<void()>& on_running,
                   const std::function<bool()>& stop, pb::Episode& episode) {
  uint64_t steps = Target::kMaxEpisodeSteps;
  if (job.has_max_episode_steps()) steps = std::min(steps, job.max_episode_steps());
  if (job.has_max_steps()) steps = std::min(steps, job.max_steps());

  const pb::Exploration& noise = job.exploration();
  const int kind = noise.kind();  // the proto and the runtime number them alike
  if ((kind < LEXCI_NOISE_NONE || kind > LEXCI_NOISE_POLICY) && kind != LEXCI_NOISE_HELD) {
    throw std::runtime_error("the job has an unknown kind of noise");
  }
  const lexci_exploration exploration{
      static_cast<lexci_noise>(kind), static_cast<float>(noise.sigma()),
      static_cast<float>(noise.theta()),
      static_cast<uint32_t>(std::min(steps, noise.random_steps())), job.seed()};
  Require(lexci_begin(&controller_, &exploration), "the job is refused");
  if (kind == LEXCI_NOISE_HELD) {
    const auto ramp = static_cast<uint32_t>(std::min<uint64_t>(noise.ramp_steps(), UINT32_MAX));
    Require(lexci_ramp(&controller_, static_cast<float>(noise.first_sigma()), ramp),
            "the job is refused");
  }

  Target::Observation observation = target_.Reset(job.seed());
  Require(lexci_record_begin(&recorder_, &controller_, recording_.data(), recording_.size(),
                             observation.data()),
          "cannot record");
  on_running();
  while (recorder_.steps < steps && !episode.terminated()) {
    if (stop()) {
      episode.set_cause(pb::CAUSE_STOP);
      return;
    }
    Target::Action action;
    Require(lexci_act(&controller_, observation.data(), nullptr, action.data()), "cannot act");
    const Target::Outcome outcome = target_.Step(action);
    observation = outcome.observation;

    // A step with a NaN is left out, or the master would set the good ones aside with it.
    const lexci_status status = lexci_check(&controller_, observation.data());
    if (status == LEXCI_NOT_FINITE || !std::isfinite(outcome.reward)) {
      throw std::runtime_error("the target gave an observation or a reward that is not finite");
    }
    Require(lexci_record(&recorder_, &controller_, observation.data(), outcome.reward),
            "cannot record");
    episode.set_terminated(outcome.terminated || status == LEXCI_TRIPPED);
    if (status == LEXCI_TRIPPED) {
      episode.set_cause(pb::CAUSE_TRIP);
      episode.set_detail("an observation left its limits");
    }
  }
}

// lexci.h describes the recorder's rows.
void Runner::CopyRecording(const pb::Job& job, pb::Episode& episode) const {
  const uint32_t steps = recorder_.steps;
  uint32_t start = kObservations;
  const auto next_column = [&](uint32_t width) {
    std::vector<float> values;
    for (size_t step = 0; step < steps; ++step) {
      const float* first = &recording_[start + step * recorder_.row_size];
      values.insert(values.end(), first, first + width);
    }
    start += width;
    return values;
  };
  std::vector<float> observations = next_column(kObservations);
  observations.insert(observations.begin(), recording_.begin(), recording_.begin() + kObservations);
  const std::vector<float> rewards = next_column(1), likelihoods = next_column(1);
  const std::vector<float> flags = next_column(1);

  (*episode.mutable_observations())["observation"] =
      MakeTensor(observations, {steps + 1, kObservations});
  *episode.mutable_rewards() = MakeTensor(rewards, {steps});
  *episode.mutable_actions() = MakeTensor(next_column(kActions), {steps, kActions});
  *episode.mutable_proposed_actions() = MakeTensor(next_column(kActions), {steps, kActions});
  *episode.mutable_interventions() =
      MakeTensor(std::vector<uint8_t>(flags.begin(), flags.end()), {steps}, pb::DATA_TYPE_UINT8);
  if (!std::isnan(likelihoods[0])) {
    *episode.mutable_log_likelihoods() = MakeTensor(likelihoods, {steps});
  }
  if (episode.cause() == pb::CAUSE_TRIP) episode.set_penalty(TripPenalty(job, rewards));
}
