// A minion in C++, to copy. It follows docs/protocol.md. Replace the parts marked YOURS, which are
// in target.h, target.cpp and CMakeLists.txt.
#include <csignal>
#include <map>

#include "episode.h"
#include "say.h"
#include "random_name.h"
#include "session.h"
#include "spool.h"

namespace {

constexpr char kUsage[] =
    "usage: minion [--master HOST:PORT] [--join FILE] [--name NAME] [--spool DIR] [--arm]";
constexpr char kHelp[] = R"(
Run episodes on the target in target.cpp for a lexci master.

  --master HOST:PORT  its address (default: 127.0.0.1:50515); with --join, replaces the file's
  --join FILE         join.json from the master's run folder
  --name NAME         shown at the master and kept with each episode (default: cpp)
  --spool DIR         where episodes wait until the master has them (default: spool)
  --arm               let hardware move)";
constexpr int kMaxFaults = 3;  // in a row; then the minion ends
constexpr std::chrono::milliseconds kRedialPause(250), kFaultPause(1000);

std::atomic<bool> interrupted{false};

// Whether trying again is of no use.
bool IsRefusal(const grpc::Status& status) {
  const auto mentions = [&](const char* words) {
    return status.error_message().find(words) != std::string::npos;
  };
  switch (status.error_code()) {
    case grpc::FAILED_PRECONDITION:
    case grpc::ALREADY_EXISTS:
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED:
    case grpc::RESOURCE_EXHAUSTED:
    case grpc::UNIMPLEMENTED:
      return true;
    default:  // a handshake that was refused, and not just cut off
      return mentions("SSL_ERROR_SSL") || mentions("Peer name") || mentions("credentials");
  }
}

class Minion {
 public:
  Minion(Endpoint endpoint, const std::string& name, const std::string& spool)
      : endpoint_(std::move(endpoint)), spool_(spool), runner_(target_, name) {
    hello_.set_protocol_version(1);
    hello_.set_name(name);
    hello_.set_identity(spool_.identity());
    hello_.set_process(RandomName());
    *hello_.mutable_spec() = TargetSpec();
    hello_.set_hardware(Target::kHardware);
    hello_.set_own_config(true);
    hello_.set_max_episode_steps(Target::kMaxEpisodeSteps);
    hello_.set_lists_parameters(true);  // none, so a run that sets any refuses this minion
    hello_.mutable_export_request()->set_format("blob");
    hello_.add_features("held_noise");
  }

  ~Minion() {
    if (spool_.size() > 0) {
      Say("warning: " + std::to_string(spool_.size()) + " episodes wait in " +
          spool_.folder().string() + " for this run's master");
    }
  }

  // Until the run has ended, or a signal has come.
  void Run() {
    target_.SafeState();
    size_t failures = 0;  // in a row; each takes the next address
    size_t refusals = 0;  // one address may lead to some other master
    for (size_t next = 0; !run_ended_ && !interrupted;) {
      const std::string& address = endpoint_.addresses[next % endpoint_.addresses.size()];
      Session session(endpoint_, address, hello_);
      const bool joined = Serve(session, address);
      const grpc::Status status = session.Close();
      if (run_ended_ || interrupted) return;
      if (joined) failures = refusals = 0;
      refusals += IsRefusal(status);
      if (IsRefusal(status) && (joined || refusals >= endpoint_.addresses.size())) {
        throw UsageError("cannot join the master at " + address + ": " + status.error_message());
      }
      if (!joined && failures++ == 0) {
        Say("waiting for a master at " + address +
            (endpoint_.certificate.empty() ? "; one that requires TLS needs --join" : ""));
      }
      next += !joined;
      std::this_thread::sleep_for(kRedialPause);
    }
  }

 private:
  // Until the session is of no more use. Returns whether the master let this minion in.
  bool Serve(Session& session, const std::string& address) {
    bool joined = false;
    while (!interrupted) {
      const bool was_open = session.open();  // read first, so that no last message is missed
      const std::optional<pb::JoinResponse> message = session.Receive();
      if (!message) {
        if (was_open) continue;
        break;
      }
      if (message->has_finish()) {
        Say("the master says: " + message->finish().reason());
        run_ended_ = !message->finish().resumable();
        break;
      }
      if (message->has_welcome()) {
        Welcomed(message->welcome().run_id());
        Say("joined the master at " + address + " as " + hello_.name());
        joined = true;
      } else if (message->has_assignment() && session.open() && !session.finished()) {
        Work(session, message->assignment());
      } else {
        continue;
      }
      // What is spooled goes first: it may answer the very job that the master would give next.
      if (!StoreAll(session) && !session.finished()) break;
      if (faults_ >= kMaxFaults) throw std::runtime_error("giving up after repeated faults");
      if (faults_ > 0) std::this_thread::sleep_for(kFaultPause);
      if (!interrupted) session.AskForJob();
    }
    return joined;
  }

  void Welcomed(const std::string& run_id) {
    if (run_id == run_id_) return;
    // Nobody has armed the bench for that one.
    if (!run_id_.empty()) throw std::runtime_error("the master has begun another run");
    spool_.Recover(run_id_ = run_id);
  }

  void Work(Session& session, const pb::Assignment& assignment) {
    if (assignment.has_policy()) runner_.Load(assignment.exported());
    pb::StoreRequest request;
    request.set_run_id(run_id_);
    session.Doing(pb::ACTIVITY_RESETTING);
    *request.mutable_upload() = runner_.Run(
        assignment.job(), [&] { session.Doing(pb::ACTIVITY_RUNNING); },
        [&] { return interrupted || session.finished(); });

    // The safe state cannot wait for a disk, and the steps are kept even if it fails.
    std::string unsafe;
    try {
      target_.SafeState();
    } catch (const std::exception& error) {
      unsafe = std::string("the safe state failed: ") + error.what();
    }
    const pb::Episode& episode = request.upload().episode();
    if (episode.has_rewards()) {
      spool_.Put(request);
    } else {
      session.Release(assignment.job().key());
    }
    if (!unsafe.empty()) {
      session.NoteError(unsafe);
      StoreAll(session);
      throw std::runtime_error(unsafe);
    }
    const bool faulted = episode.cause() == pb::CAUSE_FAULT;
    session.Doing(faulted ? pb::ACTIVITY_FAULTED : pb::ACTIVITY_WAITING);
    if (faulted) Fault(session, episode.detail());
  }

  // False if the link failed. What is left is sent again in the next session.
  bool StoreAll(Session& session) {
    while (spool_.size() > 0) {
      const pb::Upload& upload = spool_.front().upload();
      pb::StoreResponse response;
      const grpc::Status status = session.Store(spool_.front(), response);
      if (!status.ok() && status.error_code() != grpc::RESOURCE_EXHAUSTED) {
        Say("warning: an upload failed, and will be sent again: " + status.error_message());
        std::this_thread::sleep_for(kFaultPause);
        return false;
      }
      const bool stored =
          response.verdict() == pb::VERDICT_STORED || response.verdict() == pb::VERDICT_REPEAT;
      if (!stored || !upload.completes_job()) session.Release(upload.job().key());
      if (stored) {
        if (upload.completes_job()) faults_ = 0;
        spool_.Acknowledged();
      } else {
        Fault(session, "an episode was refused: " + response.reason() + status.error_message());
        spool_.Refused();
      }
    }
    return true;
  }

  void Fault(Session& session, const std::string& what) {
    Say("warning: " + what);
    session.NoteError(what);
    ++faults_;
  }

  const Endpoint endpoint_;
  Spool spool_;  // before the target: its lock keeps a second start of this minion off the device
  Target target_;
  Runner runner_;
  pb::Hello hello_;
  std::string run_id_;
  bool run_ended_ = false;
  int faults_ = 0;
};

int Main(const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> flags{
      {"--master", ""}, {"--join", ""}, {"--name", "cpp"}, {"--spool", "spool"}};
  bool armed = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& flag = arguments[i];
    if (flag == "--help" || flag == "-h") {
      std::puts(kUsage);
      std::puts(kHelp);
      return 0;
    } else if (flag == "--arm") {
      armed = true;
    } else if (flags.count(flag) > 0 && ++i < arguments.size()) {
      flags[flag] = arguments[i];
    } else {
      throw UsageError(flag + " is unknown, or lacks its value; " + kUsage);
    }
  }
  if (Target::kHardware && !armed) {
    throw UsageError("the target is hardware; add --arm when the bench is ready to move");
  }
  Endpoint endpoint = flags["--join"].empty() ? Endpoint() : Endpoint::FromJoinFile(flags["--join"]);
  if (!flags["--master"].empty()) endpoint.addresses = {flags["--master"]};

  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int) { interrupted = true; });
  }
  std::signal(SIGPIPE, SIG_IGN);
  Minion(endpoint, flags["--name"], flags["--spool"]).Run();
  return interrupted ? 130 : 0;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return Main({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    Say(std::string("error: ") + error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1;
  }
}
