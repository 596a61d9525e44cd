repo:
  namespace: fimrc
