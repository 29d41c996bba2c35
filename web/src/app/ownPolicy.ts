export {
  activePolicy as ownPolicy,
  activeProblems as ownProblems,
  replaceActivePolicy as replaceOwnPolicy,
} from "../workspace/policies";
