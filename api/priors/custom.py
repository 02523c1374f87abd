def build_with_models(transitions, rewards, frame):
    raise NotImplementedError
